name: cluster-baseline
description: Changes what the cloud and Helm have put into a cluster
runtime: nodejs
