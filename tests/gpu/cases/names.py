"""The names in catalog.py, for parametrising tests without importing Warp. A test keeps the two alike."""

import os

# scripts/audit names another Warp here, with a Newton beside it.
MAIN = os.environ.get("TEST_WARP_VERSION", "1.20.1")
AUDITED = ("1.18.0", "1.19.0", "1.20.1")
OLDEST, UNAUDITED = "1.18.0", "1.17.0"  # Newton 1.8 stands beside the first.
VERSIONS = (MAIN,) if "TEST_WARP_VERSION" in os.environ else AUDITED

NAMES = """
    Triplets GrowingTriplets Product GrowingProduct TripletsWithoutValues Transpose PaddedTranspose
    Compress CompressLargeBlocks CompressTopology
    SortInt SortUint SortInt64 SortUint64 SortFloat SortDouble SegmentedSortInt SegmentedSortFloat
    ScanInt ScanInt64 ScanFloat ScanDouble SumFloat SumDouble InnerFloat InnerDouble Encode Fill StridedFill
    Voxels IndexTiles FloatTiles RebuildableVoxels RebuildableIndexTiles RebuildableFloatTiles Copy
    VoxelRebuild IndexTileRebuild FloatTileRebuild
    Lbvh SahBvh MedianBvh CubqlBvh LbvhRebuild CubqlRebuild LbvhMesh SahMesh CubqlMesh WindingMesh
    MeshRefit MeshSetPoints HashGrid HashGridReserve HashGridUpdate GroupedHashGridUpdate
""".split()  # noqa: SIM905


def load():
    """In a process that has Warp: the bench, and the cases by name."""
    from tests.gpu.cases.bench import Bench
    from tests.gpu.cases.catalog import CASES

    return Bench(), CASES
