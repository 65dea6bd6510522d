// SPDX-License-Identifier: GPL-2.0
/*
 * usage: eventlog PORT LINGER_MICROSECONDS SEGMENT_KEYS
 * A log with group commit.
 */
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "../native/common.h"

using namespace std::chrono;

class BatchWriter {
public:
	explicit BatchWriter(microseconds linger) : linger(linger) {}

	__named std::future<void> append()
	{
		std::lock_guard<std::mutex> guard(mutex);

		pending.emplace_back();
		changed.notify_one();
		return pending.back().get_future();
	}

	__named void run()
	{
		int fd = must(creat("events.log", 0600));

		for (;;) {
			Batch batch = collect_batch();

			put_byte(fd);
			must(fdatasync(fd));
			for (auto &record : batch)
				record.set_value();
		}
	}

private:
	using Batch = std::vector<std::promise<void>>;

	__named Batch collect_batch()
	{
		std::unique_lock<std::mutex> lock(mutex);

		changed.wait(lock, [this] { return !pending.empty(); });
		changed.wait_for(lock, linger, [this] { return pending.size() >= 64; });
		return std::move(pending);
	}

	microseconds linger;
	std::mutex mutex;
	std::condition_variable changed;
	Batch pending;
};

struct Compactor {
	long keys;

	__named void merge_segments()
	{
		compute_us(keys / 250);
	}

	__named void run()
	{
		sched_param param = {};

		must(sched_setscheduler(0, SCHED_IDLE, &param));
		for (;;) {
			std::this_thread::sleep_for(milliseconds(200));
			merge_segments();
		}
	}
};

static __named void handle_connection(int fd, BatchWriter *writer)
{
	while (get_byte(fd)) {
		writer->append().get();
		put_byte(fd);
	}
	close(fd);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: eventlog PORT LINGER_MICROSECONDS SEGMENT_KEYS");

	BatchWriter writer{microseconds(atol(argv[2]))};
	Compactor compactor{atol(argv[3])};

	std::thread(&BatchWriter::run, &writer).detach();
	std::thread(&Compactor::run, &compactor).detach();

	int listener = listen_on(argv[1]);

	for (;;)
		std::thread(handle_connection, must(accept(listener, NULL, NULL)), &writer).detach();
}
