<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="1" errors="0" skipped="0" name="kernelgate">
  <testsuite name="kernelgate" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="BM_Borderline" name="BM_Borderline" time="0.001063350">
      <failure message="inconclusive: new/old 1.059 (1.034–1.065)" type="inconclusive">inconclusive: new/old 1.059 (1.034–1.065)
1.00 ms → 1.06 ms, threshold 5%, unconfirmed (two stored runs)</failure>
    </testcase>
    <system-out>inconclusive: --strict accepts no inconclusive case: BM_Borderline.
numpy: 2.3.0 → 2.4.0
Ratios, and the old times shown, are corrected for the machine's speed beside each case.
A control workload's time moved by +2%, which intervals allow for.
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.
The selection leaves out 30 baseline case(s).</system-out>
  </testsuite>
</testsuites>
