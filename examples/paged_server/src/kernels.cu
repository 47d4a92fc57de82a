// A transformer's kernels, over a paged KV cache. `model.rs` defines the constants. Each block
// works on one row, which is one token of one sequence.

struct Row {
    unsigned token, position;
    unsigned pages[MOST_PAGES];
};

// Where the cache has a position's key. Its value follows.
__device__ size_t key_at(const Row& row, unsigned layer, unsigned position) {
    size_t page = row.pages[position / PAGE_TOKENS];
    return ((page * LAYERS + layer) * PAGE_TOKENS + position % PAGE_TOKENS) * 2 * WIDTH;
}

// Here and below, there is a thread for each channel of the output.
extern "C" __global__ void embed(const Row* rows, const float* tokens, const float* positions, float* out) {
    const Row& row = rows[blockIdx.x];
    unsigned i = threadIdx.x;
    out[blockIdx.x * WIDTH + i] = tokens[row.token * WIDTH + i] + positions[row.position * WIDTH + i];
}

// Multiplies a normalised row of `x` by a matrix.
extern "C" __global__ void project(const float* x, const float* matrix, float* out) {
    float sum = 0, squares = 0;
    for (unsigned i = 0; i < WIDTH; i++) {
        float value = x[blockIdx.x * WIDTH + i];
        sum += value * matrix[i * blockDim.x + threadIdx.x];
        squares += value * value;
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum / sqrtf(squares / WIDTH + 1e-5f);
}

// Adds the product of a row of `in` and a matrix to `x`.
extern "C" __global__ void accumulate(const float* in, const float* matrix, float* x, unsigned inputs, bool rectify) {
    float sum = 0;
    for (unsigned i = 0; i < inputs; i++) {
        float value = in[blockIdx.x * inputs + i];
        sum += (rectify ? fmaxf(value, 0) : value) * matrix[i * WIDTH + threadIdx.x];
    }
    x[blockIdx.x * WIDTH + threadIdx.x] += sum;
}

// Puts each row's key and value into the cache.
extern "C" __global__ void remember(const Row* rows, const float* qkv, float* cache, unsigned layer) {
    const Row& row = rows[blockIdx.x];
    cache[key_at(row, layer, row.position) + threadIdx.x] = qkv[(3 * blockIdx.x + 1) * WIDTH + threadIdx.x];
}

extern "C" __global__ void attend(const Row* rows, const float* qkv, const float* cache, float* out, unsigned layer) {
    const Row& row = rows[blockIdx.x];
    const float* query = qkv + 3 * blockIdx.x * WIDTH;
    unsigned head = threadIdx.x / HEAD * HEAD;
    float highest = -1e30f, total = 0, mixed = 0;
    for (unsigned position = 0; position <= row.position; position++) {
        const float* key = cache + key_at(row, layer, position);
        float score = 0;
        for (unsigned i = 0; i < HEAD; i++) score += query[head + i] * key[head + i];
        score /= sqrtf(HEAD);
        float higher = fmaxf(highest, score), fade = expf(highest - higher), weight = expf(score - higher);
        total = total * fade + weight;
        mixed = mixed * fade + weight * key[WIDTH + threadIdx.x];
        highest = higher;
    }
    out[blockIdx.x * WIDTH + threadIdx.x] = mixed / total;
}

// One thread for each row takes its likeliest token.
extern "C" __global__ void choose(const float* logits, unsigned* tokens) {
    const float* row = logits + blockIdx.x * VOCABULARY;
    unsigned best = 0;
    for (unsigned i = 1; i < VOCABULARY; i++) best = row[i] > row[best] ? i : best;
    tokens[blockIdx.x] = best;
}
