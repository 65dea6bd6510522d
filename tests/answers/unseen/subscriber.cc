// SPDX-License-Identifier: GPL-2.0
/*
 * usage: subscriber BROKER_PORT
 * Consumers of a quiet topic. The broker holds each fetch until there is a message.
 */
#include <future>
#include <thread>
#include <vector>

#include "../native/common.h"

struct Consumer {
	int broker;

	__named bool fetch()
	{
		put_byte(broker);
		return get_byte(broker);
	}

	__named void on_message() { compute_us(400); }

	__named void run()
	{
		while (std::async(std::launch::async, &Consumer::fetch, this).get())
			on_message();
	}
};

int main(int argc, char **argv)
{
	std::vector<std::thread> threads;

	if (argc != 2)
		errx(2, "usage: subscriber BROKER_PORT");
	for (int partition = 0; partition < 3; partition++) {
		threads.emplace_back(&Consumer::run, Consumer{ connect_to(argv[1]) });
		usleep(23000);
	}
	announce_ready();
	for (auto &thread : threads)
		thread.join();
}
