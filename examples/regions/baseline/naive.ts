// A URN does not hold the provider, so the second region's resources have the URNs of the first's.
import * as k8s from "@pulumi/kubernetes";
import { deploy } from "./resources";

for (const region of ["us-east-1", "eu-west-1"]) deploy({ provider: new k8s.Provider(region) });
