// SPDX-License-Identifier: GPL-2.0

// Picks backends from a table. Arguments: port, milliseconds for a reload, samples in a digest.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"sync"
	"time"
)

type table struct {
	sync.Mutex
	backends []string
	next     int
}

var digest uint64

func (t *table) pickBackend() string {
	t.Lock()
	defer t.Unlock()
	t.next++
	return t.backends[t.next%len(t.backends)]
}

func (t *table) reloadRoutes(settle time.Duration) {
	t.Lock()
	defer t.Unlock()
	t.backends = []string{"east", "west", "north"}
	time.Sleep(settle)
}

func foldSamples(count int) {
	for range time.Tick(70 * time.Millisecond) {
		sum := digest
		for i := 0; i < count; i++ {
			sum = (sum ^ uint64(i)) * 1099511628211
		}
		digest = sum
	}
}

func converse(conn net.Conn, routes *table) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		fmt.Fprintln(conn, routes.pickBackend(), "done")
	}
}

func argument(index int) int {
	number, err := strconv.Atoi(os.Args[index])
	if err != nil {
		log.Fatal(err)
	}
	return number
}

func main() {
	routes := &table{backends: []string{"east"}}
	settle := time.Duration(argument(2)) * time.Millisecond
	go func() {
		for range time.Tick(260 * time.Millisecond) {
			routes.reloadRoutes(settle)
		}
	}()
	go foldSamples(argument(3))

	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go converse(conn, routes)
	}
}
