// SPDX-License-Identifier: GPL-2.0

// An HTTP server with a cache that expires. Its argument is the port.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"time"
)

var (
	lock sync.Mutex
	hits = map[string]int{}
)

func expireEntries() {
	for range time.Tick(100 * time.Millisecond) {
		lock.Lock()
		hits = map[string]int{}
		lock.Unlock()
	}
}

func serveItem(w http.ResponseWriter, r *http.Request) {
	lock.Lock()
	hits[r.URL.Path]++
	lock.Unlock()
	fmt.Fprintln(w, "done")
}

func main() {
	go expireEntries()
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(serveItem)))
}
