image: grafana/grafana:12.1.0
