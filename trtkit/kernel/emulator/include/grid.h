// Runs a kernel over its grid on the CPU: block after block, and within a block thread after thread.
#pragma once
#ifdef TRTKIT_BARRIERS
#include <stdlib.h>
#include <ucontext.h>
#endif
#include <utility>

#include "cuda_runtime.h"

namespace trtkit {

struct Work { uint3 grid, block; unsigned long long first_block, end_block; };

alignas(16) static thread_local char dynamic_shared[48 * 1024];

template <class Step> inline void for_each_thread(Step step) {
    for (unsigned z = 0; z < blockDim.z; z++)
        for (unsigned y = 0; y < blockDim.y; y++)
            for (unsigned x = 0, width = blockDim.x; x < width; x++) {
                threadIdx = {x, y, z};
                step();
            }
}

#ifndef TRTKIT_BARRIERS
struct Block {
    template <class Thread> void run(Thread thread) { for_each_thread(thread); }
};
#else
// With barriers, each thread gets a stack of its own, so that it can stop at __syncthreads() and go on
// when all the others have arrived.
struct Fiber { ucontext_t context; bool done; char stack[128 * 1024]; };
static thread_local ucontext_t scheduler;
static thread_local Fiber* running;

struct Block {
    Fiber* fibers = (Fiber*)malloc(sizeof(Fiber) * blockDim.x * blockDim.y * blockDim.z);
    ~Block() { free(fibers); }

    template <class Thread> void run(Thread thread) {
        static thread_local Thread* body;
        body = &thread;
        running = fibers;
        for_each_thread([] {
            getcontext(&running->context);
            running->context.uc_stack.ss_sp = running->stack;
            running->context.uc_stack.ss_size = sizeof running->stack;
            running->context.uc_link = &scheduler;
            running->done = false;
            makecontext(&running->context, +[] { (*body)(); running->done = true; }, 0);
            running++;
        });
        for (bool waiting = true; waiting;) {  // each round takes every thread to its next barrier
            waiting = false;
            running = fibers;
            for_each_thread([&] {
                if (!running->done) swapcontext(&scheduler, &running->context);
                waiting |= !running++->done;
            });
        }
    }
};
#endif

template <auto Kernel, class... P> void run_blocks(const Work& work, P... arguments) {
    gridDim = {work.grid.x, work.grid.y, work.grid.z};
    blockDim = {work.block.x, work.block.y, work.block.z};
    Block block;
    for (auto b = work.first_block; b < work.end_block; b++) {
        auto row = b / gridDim.x;
        blockIdx = {unsigned(b % gridDim.x), unsigned(row % gridDim.y), unsigned(row / gridDim.y)};
        block.run([=] { Kernel(arguments...); });
    }
}

// Arguments arrive as they do at cuLaunchKernel: an array of pointers to their values.
template <auto Kernel, class = decltype(Kernel)> struct Entry;
template <auto Kernel, class... P> struct Entry<Kernel, void (*)(P...)> {
    template <size_t... I> static void unpack(const Work* work, void** values, std::index_sequence<I...>) {
        run_blocks<Kernel>(*work, *(P*)values[I]...);
    }
    static void run(const Work* work, void** values) { unpack(work, values, std::index_sequence_for<P...>()); }
};

}  // namespace trtkit

#ifdef TRTKIT_BARRIERS
inline void __syncthreads() { swapcontext(&trtkit::running->context, &trtkit::scheduler); }
#endif
#define TRTKIT_EXPORT extern "C" __attribute__((visibility("default")))
