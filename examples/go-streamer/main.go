// A streamer that needs nothing of Headend but its protos. It carries no video: it prints what it would start and stop,
// and reports that as running. docs/streamers.md has the protocol.
//
//	buf generate && go build && ./go-streamer -name a
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"

	pb "go-streamer/gen/headend/v1"
)

// A config is never changed once it is whole, so the watcher and the reporter can share it.
type config struct {
	streams   map[string]*pb.StreamConfig
	version   string
	revision  int64
	clusterID string
}

func main() {
	name := flag.String("name", "go", "this streamer's name")
	server := flag.String("server", "127.0.0.1:7400", "the address of `headend up`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	connection, err := grpc.NewClient(*server,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	applied := make(chan config)
	go report(ctx, pb.NewInventoryServiceClient(connection), *name, applied)
	current := config{}
	for ctx.Err() == nil {
		err := watch(ctx, pb.NewRendererServiceClient(connection), *name, current, func(next config) {
			apply(ctx, pb.NewPlacementServiceClient(connection), current, next)
			current = next
			select {
			case applied <- next:
			case <-ctx.Done():
			}
		})
		if ctx.Err() == nil {
			log.Printf("keeping the config, and calling again: %v", err)
			time.Sleep(rand.N(2 * time.Second))
		}
	}
}

// watch resumes from the config that is held, and passes on each whole new one.
func watch(ctx context.Context, renderer pb.RendererServiceClient, name string, held config, take func(config)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request := &pb.WatchConfigRequest{Streamer: name, Version: held.version, MinRevision: held.revision}
	call, err := renderer.WatchConfig(ctx, request)
	if err != nil {
		return err
	}
	var draft map[string]*pb.StreamConfig
	for {
		chunk, err := call.Recv()
		if err != nil {
			return err
		}
		if held.clusterID != "" && chunk.ClusterId != held.clusterID {
			return fmt.Errorf("the server belongs to another cluster, %s", chunk.ClusterId)
		}
		if draft == nil {
			draft = map[string]*pb.StreamConfig{}
			if !chunk.Snapshot {
				maps.Copy(draft, held.streams)
			}
		}
		for _, stream := range chunk.Streams {
			draft[stream.Name] = stream
		}
		for _, removed := range chunk.Removed {
			delete(draft, removed)
		}
		if chunk.LastChunk {
			held, draft = config{draft, chunk.Version, chunk.Revision, chunk.ClusterId}, nil
			take(held)
		}
	}
}

// apply is where a real streamer would drive its media server.
func apply(ctx context.Context, placement pb.PlacementServiceClient, old, next config) {
	for _, name := range slices.Sorted(maps.Keys(old.streams)) {
		if next.streams[name] == nil {
			fmt.Println("stop", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next.streams)) {
		if stream := next.streams[name]; !proto.Equal(stream, old.streams[name]) {
			fmt.Printf("start %s as %s: %s\n", name, stream.Role, explain(ctx, placement, name))
		}
	}
}

func explain(ctx context.Context, placement pb.PlacementServiceClient, stream string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	answer, err := placement.ExplainStream(ctx, &pb.ExplainStreamRequest{Stream: stream, MaxVerdicts: 1})
	if err != nil {
		return err.Error()
	}
	return answer.Summary
}

// report sends a heartbeat as often as inventory asks, and at once when a config has been applied.
func report(ctx context.Context, inventory pb.InventoryServiceClient, name string, applied <-chan config) {
	interval, current, listsDue := 2*time.Second, config{}, false
	for ctx.Err() == nil {
		request := &pb.ReportStatusRequest{
			Streamer:       name,
			ConfigVersion:  current.version,
			ConfigRevision: current.revision,
			ClusterId:      current.clusterID,
			ListsVersion:   current.version,
		}
		if listsDue {
			request.Archives, request.Streams = &pb.Archives{}, statuses(current)
		}
		call, cancel := context.WithTimeout(ctx, 4*interval)
		answer, err := inventory.ReportStatus(call, request)
		cancel()
		if err != nil {
			log.Printf("cannot report: %v", err)
		} else {
			interval, listsDue = answer.ReportInterval.AsDuration(), answer.ResendLists
		}
		select {
		case current = <-applied:
			listsDue = true
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

func statuses(current config) *pb.StreamStatuses {
	list := &pb.StreamStatuses{}
	for name, stream := range current.streams {
		status := &pb.StreamStatus{Name: name, Role: stream.Role, State: pb.StreamState_STREAM_STATE_LIVE}
		list.Entries = append(list.Entries, status)
	}
	return list
}
