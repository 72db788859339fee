"""Makes each side a whole, private version of the project.

`today` and `versions` read a `Version` from the working tree, a commit or a result file. `sides`
gives it the packages that it declares (`dependencies`), and has `making` lay it out in a `checkout`
(`layouts`), build it (`distributions`, `building`) and assemble its `environments`. All of that
lives in the `store`. Only `snapshots` are kept in the project.
"""
