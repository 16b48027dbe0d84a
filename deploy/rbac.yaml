# What an agent needs for itself. Programs that act on the cluster need rights of their own: see docs/operator.md.
apiVersion: v1
kind: Namespace
metadata:
  name: stackfleet
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stackfleet-agent
  namespace: stackfleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stackfleet-agent-lease
  namespace: stackfleet
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stackfleet-agent-lease
  namespace: stackfleet
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stackfleet-agent-lease }
subjects: [{ kind: ServiceAccount, name: stackfleet-agent, namespace: stackfleet }]
---
# The UID of kube-system tells one cluster from another.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stackfleet-agent-cluster
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stackfleet-agent-cluster
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stackfleet-agent-cluster }
subjects: [{ kind: ServiceAccount, name: stackfleet-agent, namespace: stackfleet }]
---
# Only for sets with `naming.namespace`. An agent that has no hub can do without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stackfleet-agent-namespaces
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stackfleet-agent-namespaces
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stackfleet-agent-namespaces }
subjects: [{ kind: ServiceAccount, name: stackfleet-agent, namespace: stackfleet }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stackfleet-agent-stacks
rules:
  - apiGroups: [pulumi.com]
    resources: [stacks]
    verbs: [list, watch, patch]
  - apiGroups: [pulumi.com]
    resources: [programs]
    verbs: [list, watch]
  - apiGroups: [pulumi.com]
    resources: [stacks/status, programs/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete, deletecollection]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [events, serviceaccounts/token]
    verbs: [create]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: ["*"]
    verbs: [get]
---
# With WATCH_NAMESPACE, a RoleBinding in each of those namespaces can take this one's place.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stackfleet-agent-stacks
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stackfleet-agent-stacks }
subjects: [{ kind: ServiceAccount, name: stackfleet-agent, namespace: stackfleet }]
---
# For the health of a hub's stacks. An agent that has no hub can do without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stackfleet-agent-health
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stackfleet-agent-health
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stackfleet-agent-health }
subjects: [{ kind: ServiceAccount, name: stackfleet-agent, namespace: stackfleet }]
---
# For noticing drift in seconds. It includes Secrets. Kinds that you take out are left to the scheduled check.
# There is no `get`, which on every resource would include nodes' proxies and pods' shells.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stackfleet-agent-drift
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stackfleet-agent-drift
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stackfleet-agent-drift }
subjects: [{ kind: ServiceAccount, name: stackfleet-agent, namespace: stackfleet }]
