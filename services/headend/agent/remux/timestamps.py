"""ffmpeg expressions that repair time stamps, one track at a time.

An offset is added to each time stamp. A result is plausible if it is at most a second behind the latest one, and no
further ahead than a frame plus the real time that has passed, so a true gap is kept. For each frame:

1. If the offset from before the last leap gives a plausible result, that leap was a stray: the offset is taken back.
2. Otherwise, if the current offset gives none, the clock has leapt: a new offset puts the frame one step on.
3. In a track without reordered frames, a result that is not ahead of the latest one is moved just ahead of it.
"""

# An expression has ten numbered variables, which last from frame to frame. All of these hold seconds.
_OFFSET, _OLD_OFFSET, _LATEST, _STEP, _CLOCK, _ELAPSED, _REORDERING, _STAMP, _RESULT = range(9)
_MISSING = "-1e18"  # a packet without a time stamp has a number below this


def _repair(stamp: str, reordering: str) -> str:
    def plausible(offset: int) -> str:
        longest = f"0.25+ld({_STEP})+ld({_ELAPSED})+2*ld({_REORDERING})"
        return f"between(ld({_STAMP})+ld({offset})-ld({_LATEST}),-1,{longest})"

    advance = f"(ld({_RESULT})-ld({_LATEST}))"
    leap = f"st({_OLD_OFFSET},ld({_OFFSET}));st({_OFFSET},ld({_LATEST})+ld({_STEP})-ld({_STAMP}))"
    steps = [
        f"st({_STAMP},{stamp}*TB)",
        f"st({_REORDERING},max(ld({_REORDERING}),{reordering}))",
        f"if(ld({_CLOCK}),0,st({_LATEST},ld({_STAMP})-0.001);st({_CLOCK},time(0)))",
        # Real time that no frame has accounted for. It fades, so that a slow clock does not pile it up.
        f"st({_ELAPSED},0.99*ld({_ELAPSED})+time(0)-ld({_CLOCK}))",
        f"st({_CLOCK},time(0))",
        f"if({plausible(_OLD_OFFSET)},st({_OFFSET},ld({_OLD_OFFSET})),if({plausible(_OFFSET)},0,{leap}))",
        f"st({_RESULT},ld({_STAMP})+ld({_OFFSET}))",
        f"if(ld({_REORDERING}),0,st({_RESULT},max(ld({_RESULT}),ld({_LATEST})+0.001)))",
        f"if(gt({advance},0),st({_STEP},min({advance},1));st({_ELAPSED},max(0,ld({_ELAPSED})-{advance})))",
        f"st({_LATEST},max(ld({_LATEST}),ld({_RESULT})))",
        f"round(ld({_RESULT})/TB)",
    ]
    return ";".join(steps)


def frame_filter(name: str) -> str:
    """Return the filter, `setpts` or `asetpts`, that repairs decoded frames."""
    return f"{name}='{_repair('if(isnan(PTS),0,PTS)', '0')}'"


def packet_filters() -> str:
    """Return the bitstream filters that repair a copied track.

    RTP carries no decoding times, and ffmpeg's guesses of them do not survive a leap. So the first filter leaves the
    longest reordering delay in the place of the decoding time, and the second takes that from the repaired time.
    """
    delay = "between((PTS-DTS)*TB,0,1)*(PTS-DTS)*TB"
    pts = _repair(f"if(lt(PTS,{_MISSING}),DTS,PTS)", delay)
    filters = [
        f"setts=pts={pts}:dts=round(st(0,max(ld(0),{delay}))/TB)",
        "setts=pts=PTS:dts=max(PREV_OUTDTS+1,PTS-DTS)",
    ]
    return ",".join(text.replace(",", r"\,") for text in filters)
