<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="16" failures="3" errors="4" skipped="2" name="kernelgate">
  <testsuite name="kernelgate" tests="16" failures="3" errors="4" skipped="2">
    <testcase classname="BM_Slower" name="BM_Slower" time="0.002000000">
      <failure message="regressed: new/old 2.000" type="regressed">regressed: new/old 2.000
1.00 ms → 2.00 ms, threshold 5%, 6 process pairs
kernelgate compare --benchmarks '^BM_Slower$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Slower$'
quantity = "time"
up_to = "130%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Waived" name="BM_Waived" time="0.001500000">
      <skipped message="regressed: new/old 1.500" type="regressed">regressed: new/old 1.500
1.00 ms → 1.50 ms, threshold 5%, 6 process pairs
does not count: waived until 2999-01-31: the stable sort is worth it
kernelgate compare --benchmarks '^BM_Waived$'</skipped>
    </testcase>
    <testcase classname="=BM_&lt;b&gt;&quot;é&quot;&lt;" name="=BM_&lt;b&gt;&quot;é&quot;&lt;/b&gt; | *[x]*/中" time="0.001300000">
      <failure message="regressed: new/old 1.300" type="regressed">regressed: new/old 1.300
1.00 ms → 1.30 ms, threshold 5%, 6 process pairs
kernelgate compare --benchmarks '^=BM_&lt;b&gt;"é"&lt;/b&gt; \| \*\[x\]\*/中$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^=BM_&lt;b&gt;"é"&lt;/b&gt; \| \*\[x\]\*/中$'
quantity = "time"
up_to = "40%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Counter" name="BM_Counter" time="0.001000000">
      <failure message="regressed: misses new/old 3.000" type="regressed">regressed: misses new/old 3.000
time 1.00 ms → 1.00 ms, threshold 5%, 6 process pairs
misses went from 10 to 30
hits improved: 100 → 200
kernelgate compare --benchmarks '^BM_Counter$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Counter$'
quantity = "misses"
up_to = "250%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Answer" name="BM_Answer" time="0.001000000">
      <error message="failed: its answer changed; if that is meant, raise its `version`" type="failed">failed: its answer changed; if that is meant, raise its `version`
kernelgate compare --benchmarks '^BM_Answer$'</error>
    </testcase>
    <testcase classname="BM_Checked" name="BM_Checked">
      <error message="failed: check failed: not sorted (benches.py:59)" type="failed">failed: check failed: not sorted (benches.py:59)
kernelgate compare --benchmarks '^BM_Checked$'</error>
    </testcase>
    <testcase classname="BM_Gone" name="BM_Gone">
      <error message="missing: only the baseline has it; declare it under `removed` or `renames`" type="missing">missing: only the baseline has it; declare it under `removed` or `renames`
kernelgate compare --benchmarks '^BM_Gone$'</error>
    </testcase>
    <testcase classname="BM_Removed" name="BM_Removed">
      <skipped message="missing: only the baseline has it; declare it under `removed` or `renames`" type="missing">missing: only the baseline has it; declare it under `removed` or `renames`
does not count: declared removed
kernelgate compare --benchmarks '^BM_Removed$'</skipped>
    </testcase>
    <testcase classname="BM_Faster" name="BM_Faster" time="0.000500000">
      <system-out>improved: new/old 0.500
1.00 ms → 500 µs, threshold 5%, 6 process pairs</system-out>
    </testcase>
    <testcase classname="BM_Redefined" name="BM_Redefined" time="0.004000000">
      <system-out>redefined: version 1 became 2</system-out>
    </testcase>
    <testcase classname="BM_New" name="BM_New" time="0.001000000">
      <system-out>new</system-out>
    </testcase>
    <testcase classname="BM_Skips" name="BM_Skips">
      <error message="skipped: no accelerator" type="skipped">skipped: no accelerator
kernelgate compare --benchmarks '^BM_Skips$'</error>
    </testcase>
    <testcase classname="BM_Lenient" name="BM_Lenient" time="0.001200000">
      <system-out>unchanged: new/old 1.200
1.00 ms → 1.20 ms, threshold 50%, 6 process pairs</system-out>
    </testcase>
    <testcase classname="BM_Same" name="BM_Same" time="0.001000000">
      <system-out>unchanged: new/old 1.000
1.00 ms → 1.00 ms, threshold 5%, 6 process pairs</system-out>
    </testcase>
    <testcase classname="BM_Library" name="BM_Library" time="0.001000000">
      <system-out>unchanged: new/old 1.000
1.00 ms → 1.00 ms, threshold 5%, 6 process pairs
not judged: rows 7 → 7</system-out>
    </testcase>
    <testcase classname="BM_Renamed" name="BM_Renamed" time="0.001000000">
      <system-out>unchanged: new/old 1.000
1.00 ms → 1.00 ms, threshold 5%, 6 process pairs
was BM_OldName</system-out>
    </testcase>
    <system-out>error: 2 cases failed: BM_Answer, BM_Checked. 1 case went missing: BM_Gone. 1 case became skipped: BM_Skips. 3 cases regressed: BM_Slower (+100%), =BM_&lt;b&gt;"é"&lt;/b&gt; | *[x]*/中 (+30%), BM_Counter (misses +200%).
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.</system-out>
  </testsuite>
</testsuites>
