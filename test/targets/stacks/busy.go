// Ordinary work for the runtime: goroutines, channels, timers and garbage.
package main

import (
	"fmt"
	"sort"
	"time"
)

//go:noinline
func countWords() int {
	counts := map[string]int{}
	for i := 0; i < 20000; i++ {
		counts[fmt.Sprint("word", i%997)]++
	}
	words := []string{}
	for word := range counts {
		words = append(words, word)
	}
	sort.Strings(words)
	return len(words)
}

func main() {
	results := make(chan int)
	fmt.Println("ready")
	for {
		go func() { results <- countWords() }()
		countWords()
		<-results
		time.Sleep(time.Millisecond)
	}
}
