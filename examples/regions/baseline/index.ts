import { deploy } from "./resources";

deploy();
