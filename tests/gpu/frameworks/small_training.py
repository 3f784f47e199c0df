"""A few steps of a small transformer, to record: vramguard run --report run.vg -- python THIS_FILE"""

import torch


def train():
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(1, 4):
        optimizer.zero_grad()
        model(torch.randn(8 * step, 256, 512, device="cuda")).square().mean().backward()
        optimizer.step()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    train()
