apiVersion: v2
name: grafana
description: A stand-in for Grafana's chart
version: 0.1.0
