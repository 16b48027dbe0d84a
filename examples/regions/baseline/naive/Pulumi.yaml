name: baseline
description: The first try at two regions, which fails with a duplicate URN
runtime: nodejs
main: ../naive.ts
