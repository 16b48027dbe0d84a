name: baseline
description: The same resources in every region of one stack
runtime: nodejs
main: ../in-regions.ts
