// A `pulumi.com` Stack is held as a set of one stack. Its name has the cluster in it, so that one manifest can be
// applied to several clusters, each with its own revisions.

export function setOfObject(objectId: string, cluster: string): string {
  return `${objectId}@${cluster}`;
}

/** The cluster of a set that holds a Stack. */
export function clusterOfSet(set: string): string | undefined {
  return set.split("@")[1];
}

export function stackId(set: string, subject: string, region?: string): string {
  return [set.split("@")[0], subject, ...(region === undefined ? [] : [region])].join("/");
}

/** The set and the subject of an id. Only a Stack's first part holds a dot. */
export function ownerOfId(id: string): { set: string; subject: string } {
  const [first = "", subject = ""] = id.split("/");
  return { set: first.includes(".") ? setOfObject(first, subject) : first, subject };
}

/** What people call a set: a StackSet's name, or a Stack's id. */
export function displayName(set: string): string {
  return set.replace("@", "/");
}
