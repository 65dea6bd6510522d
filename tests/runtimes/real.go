// SPDX-License-Identifier: GPL-2.0

// Serve HTTP to clients in the same process. Now and then all pause, and the goroutines are dumped.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

var gate sync.RWMutex

func monotonic() int64 {
	var now syscall.Timespec

	syscall.Syscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

func pass() {
	gate.RLock()
	gate.RUnlock()
}

func serve(reply http.ResponseWriter, request *http.Request) {
	source, _ := io.ReadAll(request.Body)
	file, _ := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	pass()
	zip := gzip.NewWriter(reply)
	json.NewEncoder(zip).Encode(file.Decls)
	zip.Close()
}

func ask(server *httptest.Server, functions int) {
	source := "package p\n" + strings.Repeat("func f(x int) int { return x*x + f(x-1) }\n", functions)
	for {
		pass()
		reply, err := server.Client().Post(server.URL, "text/plain", bytes.NewBufferString(source))
		if err != nil {
			panic(err)
		}
		io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
	}
}

func main() {
	server := httptest.NewServer(http.HandlerFunc(serve))
	own, _ := os.Create("own.txt")
	dump := make([]byte, 1<<20)

	for i := 1; i <= 4; i++ {
		go ask(server, 10*i)
	}
	for i := 0; i < 6; i++ {
		time.Sleep(time.Second)
		gate.Lock()
		time.Sleep(time.Second)
		text := string(dump[:runtime.Stack(dump, true)])
		from := monotonic()
		time.Sleep(500 * time.Millisecond)
		quoted, _ := json.Marshal(text)
		fmt.Fprintf(own, "{\"from\": %d, \"to\": %d, \"dump\": %s}\n", from, monotonic()-1e8, quoted)
		gate.Unlock()
	}
}
