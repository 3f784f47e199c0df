// Captures and instantiates that many graphs, each with one allocation, and then destroys them all. Prints
// the seconds of processor time.
#include <cuda.h>

#include <cstdio>
#include <ctime>
#include <string>
#include <vector>

int main(int /*argc*/, char** argv) {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  std::vector<std::pair<CUgraph, CUgraphExec>> live(std::stoul(argv[1]));

  const std::clock_t start = std::clock();
  for (auto& [graph, executable] : live) {
    CUdeviceptr scratch = 0;
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    cuMemAllocAsync(&scratch, 4096, stream);
    cuMemFreeAsync(scratch, stream);
    if (cuStreamEndCapture(stream, &graph) != CUDA_SUCCESS ||
        cuGraphInstantiate(&executable, graph, 0) != CUDA_SUCCESS)
      return 1;
  }
  for (const auto& [graph, executable] : live) {
    cuGraphExecDestroy(executable);
    cuGraphDestroy(graph);
  }
  std::printf("%f\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}
