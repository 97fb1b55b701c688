"""What staging is told of a GPU, with cuBLAS and cuDNN."""

from lantern.compiler.stage.target import Target

GPU = Target(
    prefers_whole_arrays=True,  # the host would have to wait for the answer to a test
    inlines_every_call=True,  # small operations join into one kernel only within a function
    multiplies_batches=True,
    transforms_signals=False,
    settings="gpu",
    has_lapack=False,
    has_search_kernels=False,
    has_sparse_kernels=False,
    has_attention=False,
    most_recurrent_steps=65_535,  # cuDNN refuses to describe a longer sequence
    most_aligned_labels=255,
    least_aligned_log=-80.0,  # it leaves logarithms for probabilities, and a float32 holds none much smaller
)
