name: storefront
description: A blue and a green Deployment behind one Service
runtime: yaml

# A release is one commit: give the idle colour the new version, and make it live.
variables:
  blueVersion: "1.27"
  greenVersion: "1.27"
  live: ${blue.spec.selector.matchLabels}

# The version is in each selector, which cannot be changed. So Pulumi replaces the Deployment: it creates the new one
# under a new name, waits for its pods, updates the Service, and deletes the old one last.
resources:
  blue:
    type: kubernetes:apps/v1:Deployment
    properties:
      metadata:
        annotations: { pulumi.com/timeoutSeconds: "90" }
      spec:
        replicas: 2
        selector:
          matchLabels: { app: storefront, colour: blue, version: "${blueVersion}" }
        template:
          metadata:
            labels: { app: storefront, colour: blue, version: "${blueVersion}" }
          spec:
            containers:
              - name: web
                image: nginx:${blueVersion}
                readinessProbe:
                  httpGet: { path: /, port: 80 }

  green:
    type: kubernetes:apps/v1:Deployment
    properties:
      metadata:
        annotations: { pulumi.com/timeoutSeconds: "90" }
      spec:
        replicas: 2
        selector:
          matchLabels: { app: storefront, colour: green, version: "${greenVersion}" }
        template:
          metadata:
            labels: { app: storefront, colour: green, version: "${greenVersion}" }
          spec:
            containers:
              - name: web
                image: nginx:${greenVersion}
                readinessProbe:
                  httpGet: { path: /, port: 80 }

  service:
    type: kubernetes:core/v1:Service
    properties:
      metadata:
        name: storefront
        # The pods are ready by now, and Pulumi would wait another 10 seconds for the endpoints to settle.
        annotations: { pulumi.com/skipAwait: "true" }
      spec:
        # This is an output of the live Deployment, so Pulumi changes it only once that one is ready.
        selector: ${live}
        ports:
          - { name: http, port: 80 }

outputs:
  live: ${service.spec.selector.colour}
