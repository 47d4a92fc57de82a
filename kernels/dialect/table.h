// Most dialect kernels fill a table: a row for each expression, and a column for each thread.
#pragma once

#define KERNEL extern "C" __global__ void
#define COLUMN (blockIdx.x * blockDim.x + threadIdx.x)

template <class Cell> struct Table {
    Cell* next;

    __device__ explicit Table(Cell* cells) : next(cells + COLUMN) {}

    template <class Value> __device__ Table& operator<<(Value value) {
        *next = static_cast<Cell>(value);
        next += gridDim.x * blockDim.x;
        return *this;
    }
};
