# The test of the Go example and `make test-builds` use the same flags, so they share what is compiled.
# Not optimising makes that quicker. `go tool` ignores these flags, so the test still compiles the two plugins.
export CGO_ENABLED=0 GOGC=400 GOFLAGS="-trimpath -buildvcs=false -tags=grpcnotrace '-gcflags=all=-N -l -dwarf=false'"
