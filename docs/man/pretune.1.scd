pretune(1)

# NAME

pretune - tune GPU kernels once, and run programs with the results

# SYNOPSIS

*pretune* [_OPTION_]... _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*pretune* is the client of *pretuned*(8), which times the cuDNN, cuBLASLt and built-in candidates for a
problem, checks their output, and keeps the ranking and the compiled plans.

A _PROBLEM_ is a type and then _name_=_value_ words, in one argument or several. A list has one to a line.

```
conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16
matmul m=4096 n=16 k=14336 trans=tn dtype=bf16 epilogue=bias
transpose x=128x256x56x56 perm=0,2,3,1 dtype=f16
```

# COMMANDS

; commands of pretune

# OPTIONS

Options may stand before or after the command. Every command takes *--socket*, *--json* and *--help*.

; options of pretune

# ENVIRONMENT

*PRETUNE_SOCKET*
	The daemon's socket. Without it, /run/pretune/pretune.sock is tried and then the user's.

*PRETUNE_TRUSTED_UID*
	A user whose daemon to trust, besides root, the account pretune and yourself.

*PRETUNE_DISABLE*
	Problem types, between commas, that the preload leaves alone; or *all*.

*PRETUNE_SCRATCH*
	The most GPU memory that the preload takes for itself, such as *64MiB* or *0*. The default is 256 MiB.

*CUDA_VISIBLE_DEVICES*
	The GPUs to answer for and to tune on.

*VIRTUAL_ENV*, *CONDA_PREFIX*
	The Python environment whose cuDNN and cuBLASLt to answer for.

# FILES

_~/.local/state/pretune/last-run.json_
	What *last* shows, which only you can read. It is under *XDG_STATE_HOME* if that is set, and in
	/var/tmp/pretune-_UID_ if your home is read-only or on a network file system.

# EXIT STATUS

0 done or queued, 1 failed, 2 bad usage or input, 3 a miss, 69 no daemon. Once its program has started,
*run* exits with the program's code, except that 0 becomes 3
after a miss under *--strict*, and 1 if the *--lock* file could not be written.

# EXAMPLES

Run a program. What it compiles is kept for its next run, and its problems are tuned when the GPU is free:

	pretune run -- python train.py

See which problems cost that run most, what ran for each, and how much GPU time was saved. Calls that
are replayed from a CUDA graph cannot be counted:

	pretune last

Record a program's problems, and search them exhaustively:

	pretune run --record layers.txt -- python train.py++
pretune warm layers.txt --effort exhaustive

Find out what is wrong with a node:

	pretune doctor

# SEE ALSO

*pretuned*(8), *libpretune*(3), and the manual in share/doc/pretune under the installation's prefix.
