version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: proto/gen
    strategy: all
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - useExactTypes=false
      - outputJsonMethods=false
      - oneof=unions-value
      - importSuffix=.ts
      - enumsAsLiterals=true
      - annotateFilesWithVersion=false
