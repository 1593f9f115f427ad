// Package governor caps, meters and pauses the CPU use of sandboxes, and watches their memory. It runs in the process
// that starts them, and keeps no thread or goroutine for any one of them.
//
// It uses as much of cgroups as the machine offers, and makes up for each missing part by itself:
//
//	Job               With cgroups                   Without
//	cap and fairness  the cpu controller, v1 or v2   pausing whoever is over budget
//	metering          v2's cpu.stat, or cpuacct      the processes' own clocks
//	pausing           v2's freezer                   SIGSTOP and SIGCONT
//	memory            measuring, and in a container  measuring
//	                  the memory controller too
//
// It never uses v1's freezer: a process frozen by that cannot be killed, and so would outlive a Tenon that crashes.
package governor
