// Runs a kernel and, if it crashes or overruns its time, reports which thread was at work.
#pragma once
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

#include "grid.h"

namespace trtkit {

struct Fault { unsigned long long signal, address; uint3 block, thread; };
static Fault* fault;
static sigjmp_buf way_out;

static void on_signal(int signal, siginfo_t* info, void*) {
    *fault = {(unsigned long long)signal, (unsigned long long)info->si_addr, blockIdx, threadIdx};
    siglongjmp(way_out, 1);
}

TRTKIT_EXPORT void trtkit_guard(void (*run)(const Work*, void**), const Work* work, void** values,
                                unsigned shared_bytes, unsigned seconds, Fault* report) {
    static char spare_stack[1 << 16];  // the kernel's own may be what overflowed
    stack_t stack = {};
    stack.ss_sp = spare_stack;
    stack.ss_size = sizeof spare_stack;
    sigaltstack(&stack, nullptr);

    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGALRM};
    for (int signal : signals) sigaction(signal, &action, nullptr);

    memset(dynamic_shared, 0x5a, sizeof dynamic_shared);
    fault = report;
    alarm(seconds);
    if (!sigsetjmp(way_out, 1)) run(work, values);
    alarm(0);
    for (unsigned i = shared_bytes; i < sizeof dynamic_shared; i++)
        if (dynamic_shared[i] != 0x5a && !fault->signal) *fault = {SIGUSR1, i};  // past what was asked for
    for (int signal : signals) ::signal(signal, SIG_DFL);
}

}  // namespace trtkit
