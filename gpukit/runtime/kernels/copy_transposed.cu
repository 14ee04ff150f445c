// Copies between dense matrices and strided ones whose columns are contiguous, through a square tile in shared memory,
// so that both sides move whole lines. `pitch` and `gap` are the Words between columns and between matrices of the
// strided side. Bound by memory.

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_transposed(Word* dense, Word* strided, long long rows, long long columns, long long pitch, long long gap,
                    bool gathers) {
    constexpr int STEP = THREADS / SIDE;
    __shared__ Word tile[SIDE][SIDE + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
    const unsigned across = (columns + SIDE - 1) / SIDE, down = (rows + SIDE - 1) / SIDE;
    const long long column = 1ll * (blockIdx.x % across) * SIDE, row = 1ll * (blockIdx.x / across % down) * SIDE;
    const long long matrix = blockIdx.x / across / down;

    struct Side {
        Word* first;
        long long pitch, lines;
    };
    const Side by_rows = {dense + (matrix * rows + row) * columns + column, columns, rows - row};
    const Side by_columns = {strided + matrix * gap + column * pitch + row, pitch, columns - column};
    const Side from = gathers ? by_columns : by_rows, to = gathers ? by_rows : by_columns;

    const int along = threadIdx.x % SIDE, line = threadIdx.x / SIDE;
    Word words[SIDE / STEP] = {};
#pragma unroll
    for (int i = 0; i < SIDE; i += STEP)
        if (along < to.lines && line + i < from.lines) words[i / STEP] = from.first[(line + i) * from.pitch + along];
#pragma unroll
    for (int i = 0; i < SIDE; i += STEP) tile[line + i][along] = words[i / STEP];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SIDE; i += STEP)
        if (along < from.lines && line + i < to.lines) to.first[(line + i) * to.pitch + along] = tile[along][line + i];
}
