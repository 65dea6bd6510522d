// SPDX-License-Identifier: GPL-2.0

// Count and sort words in 200 goroutines, which also sleep in a system call.
// It prints how many nanoseconds that took.
package main

import (
	"fmt"
	"sort"
	"strconv"
	"syscall"
	"time"
)

func count(seed int, done chan<- int) {
	var words []string

	for round := 0; round < 5; round++ {
		counts := map[string]int{}
		for i := 0; i < 300; i++ {
			counts[strconv.Itoa((i+seed)*7919%211)]++
		}
		words = words[:0]
		for word := range counts {
			words = append(words, word)
		}
		sort.Strings(words)
		syscall.Nanosleep(&syscall.Timespec{Nsec: 1000000}, nil)
	}
	done <- len(words)
}

func main() {
	const goroutines = 200
	start, done := time.Now(), make(chan int)

	for i := 0; i < goroutines; i++ {
		go count(i, done)
	}
	for i := 0; i < goroutines; i++ {
		<-done
	}
	fmt.Println(time.Since(start).Nanoseconds())
}
