pretuned(8)

# NAME

pretuned - autotuning daemon for NVIDIA GPUs

# SYNOPSIS

*pretuned* [_OPTION_]...

# DESCRIPTION

*pretuned* answers the clients on a Unix socket with the fastest correct algorithm for a problem, and keeps
the results in SQLite. It stays in the foreground and logs to standard error. It never loads CUDA: tuning
is the work of *pretune-worker*(8).

The units pretune.socket and pretune.service run it under systemd, for the system or for one user.
*pretune run* starts one by itself if none answers.

# OPTIONS

; options of pretuned

# CONFIGURATION

The config is an INI file with a line of _NAME_ = _VALUE_ for each option that it sets, such as
*index-size = 1GiB*. A flag overrules a variable such as *PRETUNE_INDEX_SIZE*, which overrules the file. An
unknown name or a bad value is refused with its file and line.

# SIGNALS

*SIGHUP*
	Reads the config again. If that is bad, the old values stay.

*SIGTERM*, *SIGINT*
	Stop the daemon and its workers.

# FILES

For root and the account pretune:

/etc/pretune/pretune.conf
	The config. A commented example is in share/pretune under the installation's prefix.

/run/pretune/pretune.sock
	The socket, which is open to all users.

/var/lib/pretune/cache.db
	The database, which must be on a local disk.

Anyone else has them in the folder pretune of *XDG_CONFIG_HOME*, *XDG_RUNTIME_DIR* and *XDG_STATE_HOME*.

# EXIT STATUS

0 stopped, 1 failed, 2 bad usage, 78 a setting is bad or names something unusable.

# SEE ALSO

*pretune*(1), *pretune-worker*(8), and the manual in share/doc/pretune under the installation's prefix.
