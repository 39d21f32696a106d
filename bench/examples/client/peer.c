/* librdkafka's side of the client benchmark, through its cheapest calls: no copy on the way in, and
 * batches on the way out. The arguments are those of `own.rs`. */

#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POLL_EVERY = 1024, CONSUME_BATCH = 1024, VALUES = 4096, KEY_BYTES = 8 };

struct job {
    const char *address, *topic, *codec;
    int partitions;
    long records;
    size_t record_bytes;
    const char *pool;
};

static long delivered = 0;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "librdkafka: %s: %s\n", what, why);
    exit(1);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value) {
    char why[256];
    if (rd_kafka_conf_set(conf, name, value, why, sizeof why) != RD_KAFKA_CONF_OK) fail(name, why);
}

static rd_kafka_t *start(rd_kafka_type_t type, rd_kafka_conf_t *conf, const struct job *job) {
    char why[256];
    set(conf, "bootstrap.servers", job->address);
    rd_kafka_t *client = rd_kafka_new(type, conf, why, sizeof why);
    if (!client) fail("start", why);
    return client;
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *opaque) {
    (void)client;
    (void)opaque;
    if (message->err) fail("delivery", rd_kafka_err2str(message->err));
    delivered++;
}

static void produce(const struct job *job) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set(conf, "enable.idempotence", "true");
    set(conf, "partitioner", "murmur2_random");
    set(conf, "compression.type", job->codec);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_t *producer = start(RD_KAFKA_PRODUCER, conf, job);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, job->topic, NULL);
    for (long sent = 0; sent < job->records; sent++) {
        char *value = (char *)job->pool + (size_t)(sent % VALUES) * job->record_bytes;
        while (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, 0, value, job->record_bytes, value,
                                KEY_BYTES, NULL) != 0) {
            rd_kafka_resp_err_t error = rd_kafka_last_error();
            if (error != RD_KAFKA_RESP_ERR__QUEUE_FULL) fail("produce", rd_kafka_err2str(error));
            rd_kafka_poll(producer, 100);
        }
        if (sent % POLL_EVERY == 0) rd_kafka_poll(producer, 0);
    }
    rd_kafka_flush(producer, 60000);
    if (delivered != job->records) fail("flush", "records are missing");
}

static void consume(const struct job *job) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    /* Otherwise it idles for a second whenever its queue fills. */
    rd_kafka_conf_set(conf, "fetch.queue.backoff.ms", "10", NULL, 0);
    rd_kafka_t *consumer = start(RD_KAFKA_CONSUMER, conf, job);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, job->topic, NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
    for (int partition = 0; partition < job->partitions; partition++)
        rd_kafka_consume_start_queue(topic, partition, RD_KAFKA_OFFSET_BEGINNING, queue);

    rd_kafka_message_t *messages[CONSUME_BATCH];
    for (long left = job->records; left > 0;) {
        size_t wanted = left < CONSUME_BATCH ? (size_t)left : CONSUME_BATCH;
        ssize_t count = rd_kafka_consume_batch_queue(queue, 30000, messages, wanted);
        if (count <= 0) fail("consume", "records are missing");
        for (ssize_t index = 0; index < count; index++) {
            if (messages[index]->err) fail("consume", rd_kafka_message_errstr(messages[index]));
            if (messages[index]->len != job->record_bytes) fail("consume", "a wrong length");
            rd_kafka_message_destroy(messages[index]);
        }
        left -= count;
    }
}

int main(int count, char **words) {
    if (count == 1) return puts(rd_kafka_version_str()) < 0;
    if (count != 8) fail("usage", "ROLE ADDRESS TOPIC PARTITIONS RECORDS BYTES CODEC < VALUES");
    size_t record_bytes = strtoul(words[6], NULL, 10);
    char *pool = malloc(VALUES * record_bytes);
    if (!pool || fread(pool, record_bytes, VALUES, stdin) != VALUES) fail("input", "too short");
    const struct job job = {
        .address = words[2],
        .topic = words[3],
        .partitions = atoi(words[4]),
        .records = atol(words[5]),
        .record_bytes = record_bytes,
        .codec = words[7],
        .pool = pool,
    };
    if (strcmp(words[1], "produce") == 0) produce(&job);
    else consume(&job);
    return 0;
}
