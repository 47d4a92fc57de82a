// Variables that the host reads and writes.

__constant__ unsigned step[2] = {1, 2};
__device__ unsigned total = 100;

extern "C" __global__ void accumulate() { total += step[0] * step[1]; }
