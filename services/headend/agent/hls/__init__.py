"""The HLS port, which the agent serves from a cache of what MediaMTX's muxer makes on loopback.

Every request must be checked, so that an expired link stops a viewer. MediaMTX opens a connection to the agent for each
check, which costs several times the answer itself. It can verify JWTs alone, but only in place of every other check,
and peers, encoders and play tokens present no JWT. Here a check is a look-up, and MediaMTX is asked once for each file,
however many watch.
"""
