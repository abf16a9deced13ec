# The flags with which the test builds the Go example. Not optimising makes that quicker.
export CGO_ENABLED=0 GOGC=400 GOFLAGS="-trimpath -buildvcs=false -tags=grpcnotrace '-gcflags=all=-N -l -dwarf=false'"
