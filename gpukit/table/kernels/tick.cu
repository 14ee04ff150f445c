// Advances a clock that is on the device, with one thread, as Clock.tick in scoring.py does on the host.

extern "C" __global__ void tick(unsigned long long* clock, int rule, bool has_epoch) {
    if (threadIdx.x) return;
    enum { STAMP, TICKS, EPOCH };
    const unsigned long long ticks = ++clock[TICKS];
    const unsigned long long time = rule != RULE_STAMP ? 0 : has_epoch ? min(ticks, 0xffffffffull) : ticks;
    clock[STAMP] = clock[EPOCH] << 32 | time;
}
