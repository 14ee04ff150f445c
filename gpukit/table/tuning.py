"""The tuned numbers of the table's kernels, from an H100. The size of a bucket is in layout.py."""

THREADS, LOOKUP_THREADS = 128, 256

SMALL_BATCH = 2048
"""One block prepares an insertion of up to so many keys, which spares three launches. It has a thread for every two."""

MIN_BLOCKS_PER_SM = {"lookup": 3, "place": 6, "move": 8, "overflow": 4}
"""Registers are capped so that this many blocks fit on a multiprocessor."""

OVERLAP = 8
"""The threads of a `place` that searches which reach into the next block's positions."""

SPARSE = 4
"""Up to so many keys for each bucket, `place` searches. With more, its threads would pass over too many that are
present, and few digests come from memory for each key anyway."""

SEGMENT = 256
"""The most deltas that a thread of `accumulate` adds up one by one."""

GRADIENT_SEGMENT = 128
"""The same for the terms of an embedding's gradient. Longer segments take longer, and shorter ones leave more sums."""

SHORT_RUN = 16
"""The most terms of an id that the variant of `update` with few loads in flight adds up."""

EMBEDDING = {"pool": (2, 8), "update": (2, 2), "update_long": (1, 16)}
"""The pieces of a vector for each thread, and the loads that it keeps in flight in a sum. More take more registers."""
