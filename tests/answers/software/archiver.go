// SPDX-License-Identifier: GPL-2.0

// A job in stages. Arguments: blocks, milliseconds between two reports of progress.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

var finished atomic.Int64

func listBlocks(count int, blocks chan<- uint64) {
	for i := 0; i < count; i++ {
		blocks <- uint64(i)
	}
	close(blocks)
}

func checksumBlocks(blocks <-chan uint64, result chan<- uint64) {
	var sum uint64
	for block := range blocks {
		for i := 0; i < 1000000; i++ {
			sum = sum*31 + sum>>7 + block
		}
		finished.Add(1)
	}
	result <- sum
}

func reportProgress(period time.Duration) {
	for range time.Tick(period) {
		fmt.Fprint(os.Stderr, finished.Load(), " ")
	}
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	period, _ := strconv.Atoi(os.Args[2])
	blocks, result := make(chan uint64), make(chan uint64)

	go reportProgress(time.Duration(period) * time.Millisecond)
	go listBlocks(count, blocks)
	go checksumBlocks(blocks, result)
	fmt.Println(<-result)
}
