// One constant tool on the official Go SDK. Usage: peer PORT ERA
package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	port, era, answer := os.Args[1], os.Args[2], os.Getenv("BENCH_ANSWER")
	server := mcp.NewServer(&mcp.Implementation{Name: "peer", Version: "1"}, nil)
	// The untyped AddTool validates neither arguments nor results.
	server.AddTool(
		&mcp.Tool{Name: "ruview_presence_now", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{
				Content:           []mcp.Content{&mcp.TextContent{Text: answer}},
				StructuredContent: json.RawMessage(answer),
			}, nil
		})
	handler := mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{
			JSONResponse:               true,
			Stateless:                  era == "2026-07-28",
			DisableLocalhostProtection: true,
			StreamKeepAlive:            -1,
		})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+port, handler))
}
