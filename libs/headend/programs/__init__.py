"""Runs other programs, such as ffmpeg and MediaMTX, and sets the limits that they inherit.

`children.Children` starts each program in the process group of a watchdog shell, which waits on a pipe from this
process. When this process ends, the pipe closes and the shell kills its group. `versions` tells whether the programs
that are installed are supported.

Invariants:

- No program outlives the block that started it, or this process, even if this process is killed.
- No program inherits Headend's, a cloud's or MediaMTX's environment variables.
- No program reaches loopback through a proxy.
"""
