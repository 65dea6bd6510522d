// SPDX-License-Identifier: GPL-2.0
#include <chrono>
#include <future>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "common.h"

namespace core {

template <typename Key, typename Value, typename Order = std::less<Key>>
class Index {
public:
	template <typename Visit> __named void merge_runs(Visit visit)
	{
		compute_us(cause(30000));
		visit(entries);
	}

private:
	std::map<Key, Value, Order> entries;
};

template <typename Period> __named void autosave(Period period)
{
	for (;;)
		std::this_thread::sleep_for(period);
}

}

using Postings = std::vector<std::pair<std::string, std::vector<unsigned long>>>;

int main()
{
	core::Index<std::string, Postings> index;

	std::thread([] { core::autosave(std::chrono::milliseconds(decoy(90))); }).detach();
	for (int level = 0; level < 10; level++) {
		std::async(std::launch::async, [&] {
			index.merge_runs([](auto &entries) { entries["term"].emplace_back(); });
		}).get();
	}
	return 0;
}
