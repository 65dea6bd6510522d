// SPDX-License-Identifier: GPL-2.0

// An HTTP server that notes who is online. Its argument is the port.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

var (
	lock     sync.Mutex
	lastSeen = map[string]time.Time{}
	visits   = make(chan string, 64)
)

func recordVisits() {
	for user := range visits {
		lock.Lock()
		lastSeen[user] = time.Now()
		lock.Unlock()
	}
}

func forgetVisitors() {
	for now := range time.Tick(500 * time.Millisecond) {
		lock.Lock()
		for user, seen := range lastSeen {
			if now.Sub(seen) > time.Second {
				delete(lastSeen, user)
			}
		}
		lock.Unlock()
	}
}

func awaitShutdown(server *http.Server) {
	defer server.Close()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	<-signals
}

func checkIn(w http.ResponseWriter, r *http.Request) {
	visits <- r.URL.Path
	fmt.Fprintln(w, "done")
}

func main() {
	server := &http.Server{Addr: "127.0.0.1:" + os.Args[1], Handler: http.HandlerFunc(checkIn)}
	for i := 0; i < 6; i++ {
		go recordVisits()
	}
	go forgetVisitors()
	go awaitShutdown(server)
	if err := server.ListenAndServe(); err != http.ErrServerClosed {
		log.Fatal(err)
	}
}
