<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="1" errors="0" skipped="2" name="kernelgate">
  <testsuite name="kernelgate" tests="3" failures="1" errors="0" skipped="2">
    <testcase classname="BM_NoisyCounter" name="BM_NoisyCounter" time="0.001001150">
      <skipped message="inconclusive: misses new/old 1.100" type="inconclusive">inconclusive: misses new/old 1.100
time 997 µs → 1.00 ms, threshold 5%, unconfirmed (two stored runs)
misses went from 10 to 11</skipped>
    </testcase>
    <testcase classname="BM_Noisy" name="BM_Noisy" time="0.000826700">
      <skipped message="inconclusive: new/old 0.903 (0.595–1.346)" type="inconclusive">inconclusive: new/old 0.903 (0.595–1.346)
915 µs → 827 µs, threshold 5%, unconfirmed (two stored runs)</skipped>
    </testcase>
    <testcase classname="kernelgate" name="outcome">
      <failure message="Noise could hide a slowdown of 25% or more in BM_NoisyCounter (up to +125%), BM_Noisy (up to +35%)." type="inconclusive">Noise could hide a slowdown of 25% or more in BM_NoisyCounter (up to +125%), BM_Noisy (up to +35%).</failure>
    </testcase>
    <system-out>inconclusive: Noise could hide a slowdown of 25% or more in BM_NoisyCounter (up to +125%), BM_Noisy (up to +35%).
numpy: 2.3.0 → 2.4.0
Ratios, and the old times shown, are corrected for the machine's speed beside each case.
A control workload's time moved by +2%, which intervals allow for.
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.
The selection leaves out 29 baseline case(s).</system-out>
  </testsuite>
</testsuites>
