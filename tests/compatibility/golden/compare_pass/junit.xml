<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="0" errors="0" skipped="2" name="kernelgate">
  <testsuite name="kernelgate" tests="3" failures="0" errors="0" skipped="2">
    <testcase classname="BM_Waived" name="BM_Waived" time="0.001501250">
      <skipped message="regressed: new/old 1.499 (1.461–1.511)" type="regressed">regressed: new/old 1.499 (1.461–1.511)
1.00 ms → 1.50 ms, threshold 5%, unconfirmed (two stored runs)
does not count: waived until 2999-01-31: the stable sort is worth it
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Waived$'</skipped>
    </testcase>
    <testcase classname="BM_Borderline" name="BM_Borderline" time="0.001063350">
      <skipped message="inconclusive: new/old 1.059 (1.034–1.065)" type="inconclusive">inconclusive: new/old 1.059 (1.034–1.065)
1.00 ms → 1.06 ms, threshold 5%, unconfirmed (two stored runs)</skipped>
    </testcase>
    <testcase classname="BM_Same" name="BM_Same" time="0.001002100">
      <system-out>unchanged: new/old 1.002 (0.978–1.007)
1.00 ms → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
not judged: rows 7 → 9</system-out>
    </testcase>
    <system-out>pass: No regression in 2 cases; 1 waived. The largest slowdown that could have been missed is 6.5%, in BM_Borderline.
numpy: 2.3.0 → 2.4.0
Ratios, and the old times shown, are corrected for the machine's speed beside each case.
A control workload's time moved by +2%, which intervals allow for.
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.
The selection leaves out 28 baseline case(s).</system-out>
  </testsuite>
</testsuites>
