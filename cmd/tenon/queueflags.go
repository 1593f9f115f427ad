package main

import "github.com/tenon-faas/tenon/internal/trigger/queue"

func (f *flags) queues(into *queue.Settings) {
	f.StringVar(&into.KafkaBrokers, "kafka-brokers", "", "the Kafka for MessageQueueTriggers of the kind fission, as host:port with commas between")
	f.StringVar(&into.KafkaCredentialsDir, "kafka-credentials-dir", "", "where the files are that those brokers ask for")
	f.check(func() error { return into.Check() })
}
