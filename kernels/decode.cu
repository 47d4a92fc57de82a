// A transformer decoder's kernels. `state` is {token, position}: it lives on the device, so that
// one graph serves every token. Each block is one group of 32 threads, on any warp size.

constexpr unsigned LANES = 32;
constexpr unsigned LONGEST = 256;

__device__ float sum_lanes(float value) {
    for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(0xffffffffu, value, step, LANES);
    return value;
}

__device__ float max_lanes(float value) {
    for (int step = LANES / 2; step; step /= 2) value = fmaxf(value, __shfl_xor_sync(0xffffffffu, value, step, LANES));
    return value;
}

extern "C" __global__ void embed(const float* tokens, const float* positions, const unsigned* state, float* out, unsigned width) {
    unsigned i = blockIdx.x * LANES + threadIdx.x;
    out[i] = tokens[state[0] * width + i] + positions[state[1] * width + i];
}

extern "C" __global__ void rms_norm(const float* in, const float* gain, float* out, unsigned width) {
    float squares = 0;
    for (unsigned i = threadIdx.x; i < width; i += LANES) squares += in[i] * in[i];
    float scale = 1 / sqrtf(sum_lanes(squares) / width + 1e-5f);
    for (unsigned i = threadIdx.x; i < width; i += LANES) out[i] = in[i] * scale * gain[i];
}

// A block for each row. `residual` may be null.
extern "C" __global__ void project(const float* matrix, const float* in, const float* residual, float* out, unsigned columns) {
    unsigned row = blockIdx.x;
    float sum = 0;
    for (unsigned i = threadIdx.x; i < columns; i += LANES) sum += matrix[row * columns + i] * in[i];
    sum = sum_lanes(sum);
    if (threadIdx.x == 0) out[row] = sum + (residual ? residual[row] : 0);
}

// A block for each head of 32 channels. `cache` holds a key and a value for each position.
extern "C" __global__ void attend(const float* qkv, const unsigned* state, float* cache, float* out, unsigned width) {
    __shared__ float weights[LONGEST];
    unsigned head = blockIdx.x * LANES, channel = head + threadIdx.x, last = state[1];
    cache[2 * last * width + channel] = qkv[width + channel];
    cache[(2 * last + 1) * width + channel] = qkv[2 * width + channel];
    __syncthreads();

    float highest = -1e30f, total = 0, mixed = 0;
    for (unsigned at = threadIdx.x; at <= last; at += LANES) {
        float score = 0;
        for (unsigned i = head; i < head + LANES; i++) score += qkv[i] * cache[2 * at * width + i];
        weights[at] = score / sqrtf(LANES);
        highest = fmaxf(highest, weights[at]);
    }
    highest = max_lanes(highest);
    for (unsigned at = threadIdx.x; at <= last; at += LANES) total += weights[at] = expf(weights[at] - highest);
    total = sum_lanes(total);
    __syncthreads();
    for (unsigned at = 0; at <= last; at++) mixed += weights[at] * cache[(2 * at + 1) * width + channel];
    out[channel] = mixed / total;
}

extern "C" __global__ void swiglu(const float* gate_and_up, float* out, unsigned width) {
    unsigned i = blockIdx.x * LANES + threadIdx.x;
    out[i] = gate_and_up[i] / (1 + expf(-gate_and_up[i])) * gate_and_up[width + i];
}

// Takes the likeliest token, the first of equals, and moves to the next position.
extern "C" __global__ void argmax(const float* logits, unsigned* state, unsigned count) {
    unsigned best = threadIdx.x;
    for (unsigned i = best; i < count; i += LANES) best = logits[i] > logits[best] ? i : best;
    float highest = max_lanes(logits[best]);
    float first = -max_lanes(logits[best] == highest ? -(float)best : -(float)count);
    if (threadIdx.x == 0) {
        state[0] = (unsigned)first % count;
        state[1] += 1;
    }
}
