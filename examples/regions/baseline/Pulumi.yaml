name: baseline
description: One customer's Helm chart and YAML files, written for one cluster
runtime: nodejs
