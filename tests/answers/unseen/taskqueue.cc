// SPDX-License-Identifier: GPL-2.0
/* Submits tasks one at a time, and waits for the future of each. */
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "../native/common.h"

using std::chrono::microseconds;
using Task = std::packaged_task<void()>;

static std::mutex guard;
static std::condition_variable changed;
static std::deque<Task> tasks;
static bool closing;

static __named Task next_task()
{
	std::unique_lock<std::mutex> held(guard);
	Task task;

	while (tasks.empty() && !closing)
		changed.wait_for(held, microseconds(cause(120000)));
	if (!tasks.empty()) {
		task = std::move(tasks.front());
		tasks.pop_front();
	}
	return task;
}

static __named void run_tasks()
{
	for (Task task = next_task(); task.valid(); task = next_task())
		task();
}

static __named void compact_history()
{
	compute_us(decoy(12000));
}

static __named void expire_results()
{
	std::unique_lock<std::mutex> held(guard);

	while (!closing) {
		changed.wait(held);
		if (closing)
			break;
		held.unlock();
		compact_history();
		held.lock();
	}
}

static __named void render_page()
{
	compute_us(1000);
}

static __named std::future<void> submit(Task task)
{
	std::lock_guard<std::mutex> held(guard);

	tasks.push_back(std::move(task));
	changed.notify_one();
	return tasks.back().get_future();
}

static __named void load_page()
{
	usleep(2000);
}

int main()
{
	std::thread housekeeper(expire_results);

	load_page();

	std::thread worker(run_tasks);

	for (int page = 0; page < 12; page++) {
		load_page();
		submit(Task(render_page)).get();
	}
	guard.lock();
	closing = true;
	guard.unlock();
	changed.notify_all();
	worker.join();
	housekeeper.join();
}
