// SPDX-License-Identifier: GPL-2.0
/*
 * usage: checkout PORT BILLING_PORT
 * Actors, each with a thread and a mailbox that rings an eventfd.
 */
#include <deque>
#include <mutex>
#include <sys/eventfd.h>
#include <thread>

#include "../native/common.h"

class Mailbox;

struct Message {
	int fd;
	Mailbox *reply_to;
};

class Mailbox {
	std::mutex lock;
	std::deque<Message> messages;
	int bell = eventfd(0, EFD_SEMAPHORE);

public:
	__named void post(Message message)
	{
		lock.lock();
		messages.push_back(message);
		lock.unlock();
		eventfd_write(bell, 1);
	}

	__named Message receive()
	{
		eventfd_t count;

		eventfd_read(bell, &count);
		std::lock_guard<std::mutex> guard(lock);
		Message message = messages.front();

		messages.pop_front();
		return message;
	}
};

struct Actor {
	Mailbox inbox, replies;

	virtual void handle(Message message) = 0;

	__named void loop()
	{
		for (;;)
			handle(inbox.receive());
	}

	__named void call(Actor &other)
	{
		other.inbox.post({ -1, &replies });
		replies.receive();
	}
};

static struct Pricing : Actor {
	__named void compile_rules() { compute_us(cause(8000)); }

	__named void handle(Message message) override
	{
		compile_rules();
		message.reply_to->post({});
	}
} pricing;

static struct Stock : Actor {
	__named void handle(Message message) override
	{
		compute_us(60);
		message.reply_to->post({});
	}
} stock;

static struct Usage : Actor {
	int billing, unsent;

	__named void handle(Message) override
	{
		if (++unsent % 8)
			return;
		put_byte(billing);
		if (!get_byte(billing))
			errx(1, "billing is gone");
	}
} usage;

static struct Cart : Actor {
	__named void handle(Message message) override
	{
		call(stock);
		call(pricing);
		put_byte(message.fd);
		usage.inbox.post({});
	}
} cart;

static __named void read_requests(int fd)
{
	while (get_byte(fd))
		cart.inbox.post({ fd, nullptr });
	close(fd);
}

int main(int argc, char **argv)
{
	Actor *actors[] = { &cart, &stock, &pricing, &usage };

	if (argc != 3)
		errx(2, "usage: checkout PORT BILLING_PORT");
	usage.billing = connect_to(argv[2]);
	for (Actor *actor : actors)
		std::thread(&Actor::loop, actor).detach();
	for (int listener = listen_on(argv[1]);;)
		std::thread(read_requests, must(accept(listener, NULL, NULL))).detach();
}
