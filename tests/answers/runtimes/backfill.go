// SPDX-License-Identifier: GPL-2.0

// Copies events to a warehouse. Arguments: its port, milliseconds between reports.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var stored atomic.Int64

func scanPartition(partition int, events chan<- string, scanners *sync.WaitGroup) {
	defer scanners.Done()
	for offset := 0; offset < 30; offset++ {
		events <- fmt.Sprintf("%d/%d", partition, offset)
	}
}

func storeEvents(conn net.Conn, events <-chan string, finished chan<- struct{}) {
	defer close(finished)
	reply := make([]byte, 256)
	for event := range events {
		fmt.Fprintf(conn, "PUT /%s HTTP/1.1\r\n\r\n", event)
		if _, err := conn.Read(reply); err != nil {
			log.Fatal(err)
		}
		stored.Add(1)
	}
}

func printTally(period time.Duration) {
	for {
		time.Sleep(period)
		fmt.Println(stored.Load(), "stored")
	}
}

func main() {
	period, err := strconv.Atoi(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	conn, err := net.Dial("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		log.Fatal(err)
	}

	var scanners sync.WaitGroup
	events, finished := make(chan string, 4), make(chan struct{})
	go printTally(time.Duration(period) * time.Millisecond)
	go storeEvents(conn, events, finished)
	for partition := 0; partition < 4; partition++ {
		scanners.Add(1)
		go scanPartition(partition, events, &scanners)
	}
	scanners.Wait()
	close(events)
	<-finished
}
