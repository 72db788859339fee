<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="32" failures="6" errors="9" skipped="8" name="kernelgate">
  <testsuite name="kernelgate" tests="32" failures="6" errors="9" skipped="8">
    <testcase classname="=BM_&lt;b&gt;&quot;é&quot;&lt;" name="=BM_&lt;b&gt;&quot;é&quot;&lt;/b&gt; | *[x]*/中\nsecond line" time="0.003012500">
      <failure message="regressed: new/old 3.005 (2.930–3.024)" type="regressed">regressed: new/old 3.005 (2.930–3.024)
1.00 ms → 3.01 ms, threshold 5%, unconfirmed (two stored runs)
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^=BM_&lt;b&gt;"é"&lt;/b&gt; \| \*\[x\]\*/中
second line$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^=BM_&lt;b&gt;"é"&lt;/b&gt; \| \*\[x\]\*/中\nsecond line$'
quantity = "time"
up_to = "260%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Slower" name="BM_Slower" time="0.001996800">
      <failure message="regressed: new/old 1.996 (1.947–2.010)" type="regressed">regressed: new/old 1.996 (1.947–2.010)
999 µs → 2.00 ms, threshold 5%, unconfirmed (two stored runs)
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Slower$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Slower$'
quantity = "time"
up_to = "130%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Single" name="BM_Single" time="1.500000000">
      <failure message="regressed: new/old 1.500" type="regressed">regressed: new/old 1.500
1.00 s → 1.50 s, threshold 25%, unconfirmed (one number a side)
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Single$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Single$'
quantity = "time"
up_to = "65%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Waived" name="BM_Waived" time="0.001501250">
      <skipped message="regressed: new/old 1.499 (1.461–1.511)" type="regressed">regressed: new/old 1.499 (1.461–1.511)
1.00 ms → 1.50 ms, threshold 5%, unconfirmed (two stored runs)
does not count: waived until 2999-01-31: the stable sort is worth it
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Waived$'</skipped>
    </testcase>
    <testcase classname="BM_Memory" name="BM_Memory" time="0.001001700">
      <failure message="regressed: peak memory new/old 3.000" type="regressed">regressed: peak memory new/old 3.000
time 998 µs → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
peak memory regressed: 8.00 MiB → 24.0 MiB
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Memory$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Memory$'
quantity = "peak_memory"
up_to = "250%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Counter" name="BM_Counter" time="0.001002650">
      <failure message="regressed: misses new/old 3.000" type="regressed">regressed: misses new/old 3.000
time 1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
misses regressed: 10 → 30
hits improved: 100 → 200
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Counter$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Counter$'
quantity = "misses"
up_to = "250%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Rate" name="BM_Rate">
      <failure message="regressed: rate new/old 0.330" type="regressed">regressed: rate new/old 0.330
threshold 25%, unconfirmed (one number a side)
rate regressed: 100 ops/s → 33 ops/s
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Rate$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Rate$'
quantity = "rate"
up_to = "260%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Raises" name="BM_Raises">
      <error message="failed: ValueError: no &lt;good&gt;" type="failed">failed: ValueError: no &lt;good&gt;
  in `parse`
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Raises$'</error>
    </testcase>
    <testcase classname="BM_Mended" name="BM_Mended" time="0.001000600">
      <error message="failed: it failed in the baseline: killed by SIGSEGV" type="failed">failed: it failed in the baseline: killed by SIGSEGV
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Mended$'</error>
    </testcase>
    <testcase classname="BM_Answer" name="BM_Answer" time="0.001000150">
      <error message="failed: its answer changed; if that is meant, raise its `version`" type="failed">failed: its answer changed; if that is meant, raise its `version`
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Answer$'</error>
    </testcase>
    <testcase classname="BM_NoAnswer" name="BM_NoAnswer" time="0.000998155">
      <error message="failed: its answer is no longer recorded; if that is meant, raise its `version`" type="failed">failed: its answer is no longer recorded; if that is meant, raise its `version`
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_NoAnswer$'</error>
    </testcase>
    <testcase classname="BM_LostCounter" name="BM_LostCounter" time="0.001003850">
      <error message="failed: the gated counter misses is gone, not finite or has lost its direction; if that is meant, raise its `version`" type="failed">failed: the gated counter misses is gone, not finite or has lost its direction; if that is meant, raise its `version`
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_LostCounter$'</error>
    </testcase>
    <testcase classname="BM_OtherUnit" name="BM_OtherUnit">
      <error message="failed: cannot compare B with the baseline's seconds" type="failed">failed: cannot compare B with the baseline's seconds
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_OtherUnit$'</error>
    </testcase>
    <testcase classname="BM_Gone" name="BM_Gone">
      <error message="missing: only the baseline has it; declare it under `removed` or `renames`" type="missing">missing: only the baseline has it; declare it under `removed` or `renames`
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Gone$'</error>
    </testcase>
    <testcase classname="BM_Removed" name="BM_Removed">
      <skipped message="missing: only the baseline has it; declare it under `removed` or `renames`" type="missing">missing: only the baseline has it; declare it under `removed` or `renames`
does not count: declared removed
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Removed$'</skipped>
    </testcase>
    <testcase classname="BM_GoneAfterFailing" name="BM_GoneAfterFailing">
      <error message="missing: it failed in the baseline, and has no result today: exit status 1" type="missing">missing: it failed in the baseline, and has no result today: exit status 1
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_GoneAfterFailing$'</error>
    </testcase>
    <testcase classname="BM_Borderline" name="BM_Borderline" time="0.001063350">
      <skipped message="inconclusive: new/old 1.059 (1.034–1.065)" type="inconclusive">inconclusive: new/old 1.059 (1.034–1.065)
1.00 ms → 1.06 ms, threshold 5%, unconfirmed (two stored runs)</skipped>
    </testcase>
    <testcase classname="BM_NoisyCounter" name="BM_NoisyCounter" time="0.001001150">
      <skipped message="inconclusive: misses new/old 1.100" type="inconclusive">inconclusive: misses new/old 1.100
time 997 µs → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
misses went from 10 to 11</skipped>
    </testcase>
    <testcase classname="BM_Unpaced" name="BM_Unpaced" time="0.000999500">
      <skipped message="inconclusive: new/old 1.001 (0.897–1.116)" type="inconclusive">inconclusive: new/old 1.001 (0.897–1.116)
999 µs → 0.999 ms, threshold 5%, unconfirmed (two stored runs)</skipped>
    </testcase>
    <testcase classname="BM_Score" name="BM_Score">
      <skipped message="inconclusive: not judged: whether more or less is better is unknown" type="inconclusive">inconclusive: not judged: whether more or less is better is unknown
not judged: score 100 → 33</skipped>
    </testcase>
    <testcase classname="BM_Noisy" name="BM_Noisy" time="0.000826700">
      <skipped message="inconclusive: new/old 0.903 (0.595–1.346)" type="inconclusive">inconclusive: new/old 0.903 (0.595–1.346)
915 µs → 827 µs, threshold 5%, unconfirmed (two stored runs)</skipped>
    </testcase>
    <testcase classname="BM_Faster" name="BM_Faster" time="0.000000006">
      <system-out>improved: new/old 0.500 (0.487–0.504)
12.0 ns → 5.99 ns, threshold 5%, unconfirmed (two stored runs)</system-out>
    </testcase>
    <testcase classname="BM_Redefined" name="BM_Redefined" time="0.003995850">
      <system-out>redefined: version 1 became 2</system-out>
    </testcase>
    <testcase classname="BM_New" name="BM_New" time="0.000996895">
      <system-out>new</system-out>
    </testcase>
    <testcase classname="BM_Unskipped" name="BM_Unskipped" time="0.000999285">
      <system-out>new: it was skipped in the baseline: no accelerator</system-out>
    </testcase>
    <testcase classname="BM_Skips" name="BM_Skips">
      <error message="skipped: no accelerator" type="skipped">skipped: no accelerator</error>
    </testcase>
    <testcase classname="BM_StillSkips" name="BM_StillSkips">
      <skipped message="skipped: no accelerator" type="skipped">skipped: no accelerator</skipped>
    </testcase>
    <testcase classname="BM_Lenient" name="BM_Lenient" time="0.001206550">
      <system-out>unchanged: new/old 1.205 (1.171–1.218)
1.00 ms → 1.21 ms, threshold 50%, unconfirmed (two stored runs)</system-out>
    </testcase>
    <testcase classname="BM_NotFinite" name="BM_NotFinite" time="0.001002550">
      <system-out>unchanged: new/old 1.003 (0.975–1.012)
1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
not judged: score nan → inf</system-out>
    </testcase>
    <testcase classname="BM_Same" name="BM_Same" time="0.001002100">
      <system-out>unchanged: new/old 1.002 (0.978–1.007)
1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
not judged: rows 7 → 9</system-out>
    </testcase>
    <testcase classname="BM_Renamed" name="BM_Renamed" time="0.001001350">
      <system-out>unchanged: new/old 1.001 (0.976–1.007)
1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
was BM_OldName</system-out>
    </testcase>
    <testcase classname="BM_Corrected" name="BM_Corrected" time="0.001300000">
      <system-out>unchanged: new/old 1.000 (0.981–1.000)
1.30 ms → 1.30 ms, threshold 5%, unconfirmed (two stored runs)</system-out>
    </testcase>
    <system-out>error: 6 cases failed: BM_Raises, BM_Mended, BM_Answer and 3 more. 2 cases went missing: BM_Gone, BM_GoneAfterFailing. 1 case became skipped: BM_Skips. 6 cases regressed: =BM_&lt;b&gt;"é"&lt;/b&gt; | *[x]*/中\nsecond line (+201%), BM_Slower (+100%), BM_Single (+50%) and 3 more.
numpy: 2.3.0 → 2.4.0
Ratios, and the old times shown, are corrected for the machine's speed beside each case.
Intervals allow 10% for drift of the machine between the runs, where its speed was not recorded.
A control workload's time moved by +2%, which intervals allow for.
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.</system-out>
  </testsuite>
</testsuites>
